"""A run's metrics as TensorBoard scalars."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from bum_jax.errors import UserError


def write_events(history: Iterable[Mapping[str, Any]], folder: Path) -> None:
    """Writes each value in `metrics.jsonl` under the tag STAGE/NAME."""
    try:
        from tensorboardX import SummaryWriter
    except ImportError as error:
        raise UserError(
            "TensorBoard events need tensorboardX. Run `pip install 'bum-jax[tensorboard]'`."
        ) from error

    # Absolute, since tensorboardX takes a path that starts with "s3:" or "gs:" for a bucket.
    # purge_step makes TensorBoard drop what an earlier report wrote there.
    with SummaryWriter(str(folder.resolve()), purge_step=0) as writer:
        for line in history:
            for name in line.keys() - {"step", "stage"}:
                writer.add_scalar(f"{line['stage']}/{name}", line[name], line["step"])
