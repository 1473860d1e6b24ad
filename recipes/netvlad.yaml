# filmgate run --config recipes/netvlad.yaml
# For one GPU and the whole 2018 frame-level set. Time and score have not been measured here.
# Gated NetVLAD, with the sizes, the batch and the rate of Miech, Laptev and Sivic (2017).
data:
  train: ../yt8m/frame/train*.tfrecord
  test: ../yt8m/frame/validate*.tfrecord
  validate_fraction: 0.01
  vocabulary: ../yt8m/vocabulary.csv
model:
  type: netvlad
  normalize: l2
  clusters: 256
  hidden: 1024
train:
  optimizer: adam
  learning_rate: 2e-4
  batch_size: 80
  epochs: 6
  clip_norm: 1
  schedule: {decay: exponential, decay_rate: 0.8}
