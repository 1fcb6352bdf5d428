"""A network with its optimiser, and one step of learning from a batch."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ml.network.se_resnet import SEResNet18, Weights, freeze, standardise
from ml.training import losses
from ml.training.augmentation import augment
from ml.training.batches import Batch
from ml.training.checkpoints import TrainingState
from ml.training.hardware import Hardware
from ml.training.plan import TrainingPlan


class Learner:
    def __init__(
        self, start: Weights, targets: Tensor, plan: TrainingPlan, hardware: Hardware
    ) -> None:
        self._plan, self._hardware = plan, hardware
        network = hardware.network(start, plan.architecture).train()
        freeze(network, plan.frozen_stages)
        generator = torch.Generator(hardware.device).manual_seed(plan.seed)
        self._optimizer, self._scaler = _optimizer(network, plan), hardware.loss_scaler()
        self.state = TrainingState(network, self._optimizer, self._scaler, generator)
        self._learning = [each for each in network.parameters() if each.requires_grad]
        self._anchors = [each.detach().clone() for each in self._learning if plan.proximal]
        class_weights = losses.balancing_weights(targets) if plan.balance_classes else torch.ones(2)
        self._class_weights = class_weights.to(hardware.device)
        self._forward = network.forward
        if plan.objective.boxes:
            assert isinstance(network, SEResNet18), "Only this network has a map."
            self._forward = network.class_activation

    def step(self, batch: Batch, rate: float) -> Tensor:
        """Returns the sum of the films' losses."""
        self._optimizer.param_groups[0]["lr"] = rate
        loss = self._losses(batch).mean()
        self._optimizer.zero_grad()
        torch.autograd.backward(self._scaler.scale(loss))
        self._scaler.unscale_(self._optimizer)
        if self._plan.proximal:
            self._pull_back()
        nn.utils.clip_grad_norm_(self._learning, self._plan.max_gradient_norm, foreach=True)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        return loss.detach() * len(batch.targets)

    def _losses(self, batch: Batch) -> Tensor:
        plan, objective = self._plan, self._plan.objective
        images, grid = batch.levels / 255, None
        if plan.augment:
            images, grid = augment(images, plan.augmentation, self.state.generator)
        images = standardise(images)
        with self._hardware.autocast():
            outputs = self._forward(images).float()
        logits = outputs.mean(dim=(1, 2)) if objective.boxes else outputs

        chance = batch.targets + objective.other_findings * batch.other_findings
        wanted = torch.stack([1 - chance, chance], dim=1)
        total = self._class_weights[batch.targets] * functional.cross_entropy(
            logits, wanted, reduction="none", label_smoothing=objective.smoothing
        )
        if objective.boxes and grid is not None:
            cover = losses.box_cover(batch.boxes, grid, cells=outputs.shape[1])
            by_place = outputs[..., 1] - outputs[..., 0]
            total = total + objective.boxes * losses.box_loss(by_place, cover)
        return total

    @torch.no_grad()
    def _pull_back(self) -> None:
        for parameter, anchor in zip(self._learning, self._anchors, strict=True):
            if parameter.grad is not None:
                parameter.grad.add_(parameter - anchor, alpha=self._plan.proximal)


def _optimizer(network: nn.Module, plan: TrainingPlan) -> torch.optim.Optimizer:
    if plan.optimizer == "sgd":
        return torch.optim.SGD(network.parameters(), plan.learning_rate, momentum=0.9)
    return torch.optim.AdamW(network.parameters(), plan.learning_rate, fused=True)
