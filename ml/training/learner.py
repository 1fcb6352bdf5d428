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
    """Its state stays in the same tensors and `step` never waits, so a GPU can record the step."""

    def __init__(
        self, start: Weights, targets: Tensor, plan: TrainingPlan, hardware: Hardware
    ) -> None:
        self._plan, self._hardware = plan, hardware
        self.network = hardware.network(start, plan.architecture).train()
        freeze(self.network, plan.frozen_stages)
        self.generator = torch.Generator(hardware.device)
        self._optimizer = _optimizer(self.network, plan, hardware.device)
        self._scaler = hardware.loss_scaler()
        self._learning = [each for each in self.network.parameters() if each.requires_grad]
        self._anchors = [torch.empty_like(each) for each in self._learning if plan.proximal]
        class_weights = losses.balancing_weights(targets) if plan.balance_classes else torch.ones(2)
        self._class_weights = class_weights.to(hardware.device)
        self._forward = self.network.forward
        if plan.objective.boxes:
            assert isinstance(self.network, SEResNet18), "Only this network has a map."
            self._forward = self.network.class_activation
        if plan.compiled and hardware.device.type == "cuda":
            self._forward = torch.compile(self._forward, dynamic=False)

    @torch.no_grad()
    def begin(self, start: Weights, seed: int) -> TrainingState:
        """Start a round, with no trace of the one before."""
        self.network.load_state_dict(start)
        self.generator.manual_seed(seed)
        self._scaler = self._hardware.loss_scaler()
        for moments in self._optimizer.state.values():
            for moment in moments.values():
                moment.zero_()
        for anchor, parameter in zip(self._anchors, self._learning, strict=False):
            anchor.copy_(parameter)
        return TrainingState(self.network, self._optimizer, self._scaler, self.generator)

    def set_rate(self, rate: float) -> None:
        [group] = self._optimizer.param_groups
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(rate)
        else:
            group["lr"] = rate

    def step(self, batch: Batch) -> Tensor:
        """Returns the sum of the films' losses."""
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
        if objective.consistency:
            batch = Batch(*(torch.cat([each, each]) for each in batch))
        images, grid = batch.levels / 255, None
        if plan.augment:
            images, grid = augment(images, plan.augmentation, self.generator)
        images = standardise(images)
        with self._hardware.autocast():
            outputs = self._forward(images).float()
        logits = outputs.mean(dim=(1, 2)) if objective.boxes else outputs

        total = self._class_weights[batch.targets] * functional.cross_entropy(
            logits, batch.targets, reduction="none", label_smoothing=objective.smoothing
        )
        if objective.boxes and grid is not None:
            cover = losses.box_cover(batch.boxes, grid, cells=outputs.shape[1])
            by_place = outputs[..., 1] - outputs[..., 0]
            total = total + objective.boxes * losses.box_loss(by_place, cover)
        if objective.consistency:
            total = total + objective.consistency * losses.disagreement(logits[:, 1] - logits[:, 0])
        return total

    @torch.no_grad()
    def _pull_back(self) -> None:
        for parameter, anchor in zip(self._learning, self._anchors, strict=True):
            if parameter.grad is not None:
                parameter.grad.add_(parameter - anchor, alpha=self._plan.proximal)


def _optimizer(
    network: nn.Module, plan: TrainingPlan, device: torch.device
) -> torch.optim.Optimizer:
    on_gpu = device.type == "cuda"
    # A recorded step would keep a plain number for good, but it reads a tensor each time.
    rate = torch.tensor(plan.learning_rate, device=device) if on_gpu else plan.learning_rate
    if plan.optimizer == "sgd":
        return torch.optim.SGD(network.parameters(), rate, momentum=0.9, fused=on_gpu)
    return torch.optim.AdamW(
        network.parameters(), rate, weight_decay=plan.weight_decay, fused=True, capturable=on_gpu
    )
