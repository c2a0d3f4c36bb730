format_version: 1
name: g
seed: 0
data: g2.csv
target: repaid
segments:
- plan
models:
- name: linear
