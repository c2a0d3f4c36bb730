# Parameters, a small search, and an estimator of your own choice.
name: loans
data: loans.csv
target: repaid
metric: log_loss
split: {held_out: 0.25, folds: 3}
models:
  - {name: linear, search: {C: [0.01, 1]}}
  - {name: tree, params: {min_samples_leaf: 20}, search: {max_depth: [2, 4]}}
  - {name: extra_trees, estimator: sklearn.ensemble.ExtraTreesClassifier, encoding: trees, params: {max_depth: 6}}
