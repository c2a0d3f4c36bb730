# A retrain that must also meet a policy.
name: loans
data: loans.csv
target: repaid
positive_class: "yes"
id: customer_id
segments: [plan]
expectations:
  - {type: expect_column_values_to_be_between, column: age, min_value: 18, max_value: 110}
models: [linear, lightgbm]
audit:
  required: [income]
  directions: {income: up}
  max_share: 0.8
  max_vif: 10
  severity: {target_shifted: warning}
  waivers:
    - {code: new_levels, column: plan, reason: A third plan is being rolled out, expires: 2030-06-30}
