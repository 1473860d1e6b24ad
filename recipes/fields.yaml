# python -m benchmarks.fields generated/fields && filmgate run --config recipes/fields.yaml
# On two CPU cores, with 5,000 generated arrays: an R² of 0.73 on views.
# Its time has not been measured on its own.
data:
  train: ../generated/fields/train.csv
  test: ../generated/fields/test.csv
  num_classes: 10
inputs:
  budget: {type: numerical}
  region: {type: category}
  sponsored: {type: binary}
outputs:
  labels: {type: labels}
  views: {type: numerical, weight: 5}
  hit: {type: binary, weight: 5}
  audience: {type: category, weight: 5}
gate:
  metric: views/mae
