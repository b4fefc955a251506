description: Sums yesterday's sales, then has the invoices counted.
schedule: "0 9 * * *"
type: chain
steps:
  - name: report
    run: ./scripts/report.sh data/sales.csv
  - name: invoices
    action: dag.run
    with:
      dag: invoices
