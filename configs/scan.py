"""TreeMix on SCAN, and its baseline with the same updates. docs/results.md has their scores."""

from .schema import ScanConfig, TrainConfig

_TRAIN = TrainConfig(batch_size=64, steps=2000, learning_rate=5e-3, warmup=0.05, eval_every=250)

CONFIGS = {
    f"{name}_scan_{split}": ScanConfig(
        description=f"an LSTM on SCAN's {split} split, {way} TreeMix",
        split=split,
        copies=copies,
        train=_TRAIN,
    )
    for split in ("jump", "turn_left", "around_right")
    for name, way, copies in (("treemix", "with", 5), ("baseline", "without", 0))
}
