"""Training that goes on after a restart.

srun --ntasks-per-node=1 --tpu-framework=torch-xla python with_lightning.py EPOCHS
"""

import os
import sys
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.plugins.environments import SLURMEnvironment


class Line(pl.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def on_train_start(self) -> None:
        self.print(f"{self.trainer.world_size} processes start at epoch {self.current_epoch}")

    def training_step(self, batch: Any, _: int) -> Any:
        return torch.nn.functional.mse_loss(self.layer(batch), 3 * batch)

    def configure_optimizers(self) -> Any:
        return torch.optim.SGD(self.parameters(), lr=0.1)


# A job keeps its id through restarts.
folder = Path(f"checkpoints-{os.environ['SLURM_JOB_ID']}")
last = folder / "last.ckpt"
on_tpu = pl.accelerators.XLAAccelerator.is_available()
trainer = pl.Trainer(
    max_epochs=int(sys.argv[1]),
    num_nodes=int(os.environ["SLURM_JOB_NUM_NODES"]),
    # tpuslice requeues the job. On TPUs, Lightning takes the ranks from PyTorch/XLA.
    plugins=[] if on_tpu else [SLURMEnvironment(auto_requeue=False)],
    callbacks=[ModelCheckpoint(folder, save_last=True)],
    logger=False,
    enable_progress_bar=False,
)
data = torch.utils.data.DataLoader(torch.rand(64, 1), batch_size=8)
trainer.fit(Line(), data, ckpt_path=last if last.exists() else None)
