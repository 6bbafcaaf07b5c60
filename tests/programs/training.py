"""One worker of torchrun skips a step's all_reduce, and waits for a checkpoint that never comes."""

import time

import torch
import torch.distributed as dist


def await_checkpoint():
    while True:
        time.sleep(60)  # waiting


def train(rank):
    loss = torch.ones(1)
    for step in range(5):
        if (rank, step) == (2, 3):
            print("ready", flush=True)
            await_checkpoint()
        dist.all_reduce(loss)


dist.init_process_group("gloo")
train(dist.get_rank())
