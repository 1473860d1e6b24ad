# The Model Garden's DBoF with a 5-expert head (93.6M parameters), in the Garden's own layout.
#
#   filmgate garden --mode train_and_eval --experiment yt8m_experiment --model_dir garden-dbof \
#       --config_file recipes/garden-dbof.yaml
#
# or, with the gate and the registry:  filmgate run --config recipes/garden-dbof.yaml
#
# Data:     YouTube-8M's 2/frame/train and 3/frame/validate under ./yt8m, and as much disk again for the store.
# Hardware: a GPU.
# Time and score: not measured on the full data. The Garden's README prints a segment GAP of 0.769 at step 22,785.
task:
  model:
    backbone:
      type: dbof
      dbof: {cluster_size: 2048, hidden_size: 2048, add_batch_norm: true, pooling_method: average}
    head:
      type: moe
      moe: {num_mixtures: 5}
    norm_activation: {activation: relu6}
  train_data:
    input_path: yt8m/2/frame/train/train*.tfrecord
    global_batch_size: 1024
    num_sample_frames: 30
  validation_data:
    input_path: yt8m/3/frame/validate/validate*.tfrecord
    segment_labels: true
trainer:
  train_steps: 22785 # six passes
  checkpoint_interval: 3797
  validation_interval: 3797
