description: Counts the customers to invoice. Its script and data lie beside it.
dotenv: billing.env
steps:
  - name: count
    run: ./count.sh customers.yaml
