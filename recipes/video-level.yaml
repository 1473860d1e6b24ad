# filmgate run --config recipes/video-level.yaml
# The smallest config. On two CPU cores, with 20,252 training videos: test GAP 0.7175.
data:
  train: ../yt8m/video/train/*.tfrecord
  test: ../yt8m/video/test/*.tfrecord
  vocabulary: ../yt8m/vocabulary.csv
