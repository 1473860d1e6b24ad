# filmgate run --config recipes/yt8m-distilled.yaml
# An ensemble teaches one model, which keeps no neighbours and so holds nothing about single videos.
data:
  train: ../yt8m/video/train/*.tfrecord
  test: ../yt8m/video/test/*.tfrecord
  vocabulary: ../yt8m/vocabulary.csv
  validate_fraction: 0.01
model:
  ensemble: 2
  shortcut: true
train:
  epochs: 8
  weight_decay: 3.2
  keep: last # 200 videos cannot tell the last epochs apart
distill:
  epochs: 14
  mixup: 0.2
