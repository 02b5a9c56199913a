"""Fine-tunes and merges models, with the commands `finetune` and `merge`."""
