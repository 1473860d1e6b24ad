# filmgate run --config recipes/audioset.yaml
# With 22,160 training clips: about 180 CPU-seconds of training, test map_all 0.318.
data:
  train: ../audioset/bal_train/*.tfrecord
  test: ../audioset/eval/*.tfrecord
  vocabulary: ../audioset/class_labels_indices.csv
  validate_fraction: 0.01
model:
  ensemble: 3
  input_dropout: 0.1
  pooled_dropout: 0.1
train:
  learning_rate: 0.003
  keep: last # 200 clips cannot tell the last epochs apart
gate:
  metric: map_all
