"""`launch.py export`: writes a classifier as ONNX, with a script that runs it without textgraft."""

import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

from ...errors import UserError
from ..learners.saved_model import find_model, load_model
from ..workdir import gcs
from .export_check import Agreement, compare, find_rows
from .export_files import exportable, write_export
from .export_folder import export_bytes, replacing_export

_TOLERANCE = 1e-3  # Of a probability. Rounding alone gives about a hundredth of this.
_TIES = 0.01  # The share of rows whose answer rounding may change.
# The most rows and characters to check on. It takes more to measure a cost than to find a fault.
_FOR_FAULTS, _FOR_COST = (200, 30_000), (2000, 300_000)
_METRICS = {"accuracy": "accuracy", "micro_f1": "micro F1", "entity_f1": "entity F1"}


class Exported(NamedTuple):
    """What was written. `size` and `agreement` are of the float32 export, which is always checked.

    Attributes:
        metric: What an agreement's scores are.
        int8: The size and the agreement of the int8 export, if that is the one in `folder`.
    """

    folder: Path
    metric: str
    size: int
    agreement: Agreement
    int8: tuple[int, Agreement] | None = None

    def report(self) -> str:
        """What the command prints."""
        own, size = self.agreement, self.int8[0] if self.int8 else self.size
        lines = [
            f"Wrote {self.folder} ({size / 1e6:,.1f} MB).",
            f"{'Before int8, the' if self.int8 else 'The'} export gave the model's prediction for "
            f"{own.rows - own.changed} of {own.rows} {own.kind}, and their probabilities "
            f"differed by at most {own.largest_gap:.1g}.",
        ]
        if self.int8:
            lines += self._cost(*self.int8)
        script = shlex.quote(str(self.folder / "predict.py"))
        return "\n".join(
            [
                *lines,
                f"To label a text a line: python {script} < FILE",
                "That needs only numpy, tokenizers and onnxruntime.",
            ]
        )

    def _cost(self, size: int, own: Agreement) -> list[str]:
        changes = (
            f"int8 takes {size / self.size:.0%} of float32's {self.size / 1e6:,.1f} MB, and "
            f"changes the prediction for {own.changed} of {own.rows} {own.kind} "
            f"({own.changed / own.rows:.1%})."
        )
        if not own.scores:
            return [
                changes,
                f"Its cost in {self.metric} is not measured. That needs the workdir of a run with "
                "test or dev rows, and their files.",
            ]
        before, after = own.scores
        return [changes, f"On those rows, the {self.metric} goes from {before:.2%} to {after:.2%}."]


def export_model(workdir: str | Path, out: str | Path, int8: bool = False) -> Exported:
    """Exports a finished run's model, or a model folder, and checks the result against it.

    `out` must be new, empty or an earlier export. It is replaced only once the new one has passed.
    """
    if gcs.address(out):
        raise UserError(f"export writes to a local folder, not to {out}.")
    out = Path(out).expanduser()
    with gcs.model_copy(workdir) as local, replacing_export(out) as folder:
        saved, run = load_model(local), find_model(local).parent
        model = exportable(saved)
        write_export(folder, model, int8=False)
        agreement = compare(folder, saved, find_rows(run, saved, *_FOR_FAULTS))
        _refuse_disagreement(agreement)
        metric = _METRICS[model.schema.task.main_metric]
        done = Exported(out, metric, export_bytes(folder), agreement)
        if int8:
            shutil.rmtree(folder)
            write_export(folder, model, int8=True)
            cost = compare(folder, saved, find_rows(run, saved, *_FOR_COST))
            done = done._replace(int8=(export_bytes(folder), cost))
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)  # It names this machine's paths.
    return done


def _refuse_disagreement(own: Agreement) -> None:
    if own.largest_gap <= _TOLERANCE and own.changed <= _TIES * own.rows:
        return
    raise UserError(
        f"The export disagrees with the model, so it was not written: {own.changed} of {own.rows} "
        f"{own.kind} got another prediction, and a probability differed by {own.largest_gap:.6f}. "
        "Please report this, with the model's config.json and your version of onnxruntime."
    )
