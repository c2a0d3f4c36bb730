# For a schedule: rows come from a database whose URL is in the environment, and no single row is stored.
name: loans
data:
  query: SELECT * FROM loans
  url_env: WHYBOX_SOURCE_URL
target: repaid
id: customer_id
models: [linear, lightgbm]
store_rows: false
reference_rows: loans.csv
