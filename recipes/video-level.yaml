# filmgate run --config recipes/video-level.yaml
# RECIPE_VIDEO
data:
  train: ../yt8m/video/train/*.tfrecord
  test: ../yt8m/video/test/*.tfrecord
  vocabulary: ../yt8m/vocabulary.csv
