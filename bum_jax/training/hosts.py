"""Joining the processes of a run on several hosts, and checking that they mean the same run."""

import hashlib
import os

import jax
import numpy as np

from bum_jax.config import checked
from bum_jax.errors import UserError
from bum_jax.settings import whole


def connect_hosts() -> None:
    """Joins the other hosts if `$BUM_HOSTS` asks for it. Call it before any use of JAX.

    "auto" leaves the details to JAX's cluster detection. A number also needs `$BUM_HOST`, this
    process's index, and `$BUM_COORDINATOR`, host 0's ADDRESS:PORT.
    """
    hosts, address = os.environ.get("BUM_HOSTS"), os.environ.get("BUM_COORDINATOR", "")
    if not hosts:
        return
    # That service would swallow a SIGTERM that comes outside the training loop.
    jax.config.update("jax_enable_preemption_service", False)
    if hosts == "auto":
        try:
            jax.distributed.initialize()
        except ValueError as error:
            raise UserError(
                f"BUM_HOSTS is auto, but JAX found no cluster: {error} "
                "Set BUM_HOSTS to a number, with BUM_HOST and BUM_COORDINATOR."
            ) from error
        return
    count = checked("BUM_HOSTS", hosts, whole(1))
    index = checked("BUM_HOST", os.environ.get("BUM_HOST", ""), whole(0, count - 1))
    name, _, port = address.rpartition(":")
    if not (name and port.isdigit()):
        raise UserError(f"BUM_COORDINATOR must be host 0's ADDRESS:PORT, not {address!r}.")
    jax.distributed.initialize(
        address,
        count,
        index,
        # JAX's own default is to listen on every interface.
        coordinator_bind_address=os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", address),
        cluster_detection_method="deactivate",
    )


def same_on_all_hosts(text: str) -> bool:
    """Whether every host passed the same `text`. Every host must ask."""
    if jax.process_count() == 1:
        return True
    from jax.experimental.multihost_utils import process_allgather

    digest = np.frombuffer(hashlib.sha256(text.encode()).digest(), np.uint8)
    return bool((process_allgather(digest) == digest).all())
