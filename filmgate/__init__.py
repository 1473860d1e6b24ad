"""What the stages share: config, storage, records, the store, models, metrics and the registry."""
