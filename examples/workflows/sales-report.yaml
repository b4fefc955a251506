description: Load a CSV file into SQLite, total it by region and save a Markdown report.
labels: [example]
type: chain
params:
  - name: minimum
    type: integer
    minimum: 0
    default: 0
    description: Leave out regions that sold less than this
steps:
  - id: export
    description: Sample data. Replace this step with an http.request to your own system.
    action: file.write
    with:
      path: orders.csv
      content: |
        region,amount
        Seoul,1200
        Lisbon,450
        Seoul,300
        Nairobi,800
  - id: table
    action: sqlite.query
    with:
      dsn: sales.db
      query: CREATE TABLE orders (region TEXT, amount INTEGER)
  - id: load
    action: sqlite.import
    with:
      dsn: sales.db
      import: {input_file: orders.csv, table: orders, has_header: true}
  - id: totals
    action: sqlite.query
    with:
      dsn: sales.db
      query: >-
        SELECT region, SUM(amount) AS total FROM orders
        GROUP BY region HAVING total >= CAST(:minimum AS INTEGER) ORDER BY total DESC
      params:
        minimum: ${params.minimum}
      output_format: json
    output: TOTALS
  - id: report
    action: jq.filter
    with:
      data: ${env.TOTALS}
      raw: true
      filter: '"| Region | Total |", "|---|---|", (.[] | "| \(.region) | \(.total) |")'
    stdout:
      artifact: report.md
