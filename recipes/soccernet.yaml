# filmgate run --config recipes/soccernet.yaml
# For one GPU and SoccerNet-v2's ResNet features. Time and score have not been measured here.
# Action spotting with a U-Net, after Soares, Shah and Biswas (2022). Camera shots are a second task.
data:
  train: ../SoccerNet
  validate_fraction: 0.1
  test_fraction: 0.2
  records:
    features: ResNET_TF2_PCA512
outputs:
  actions: {type: spotting, key: Labels-v2.json, nms_seconds: 20}
  shots: {type: segmentation, key: Labels-cameras.json, weight: 0.3}
model:
  type: unet
  channels: [128, 128, 256, 256, 512]
train:
  epochs: 20
  batch_size: 64
