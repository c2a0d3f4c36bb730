# What `whybox demo` runs: how far diabetes has progressed after a year, from ten measurements at its start.
name: demo
data: diabetes.csv
target: progression
columns:
  sex: categorical
