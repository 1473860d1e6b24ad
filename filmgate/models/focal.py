"""The asymmetric loss, of which the focal loss is a case."""

from keras import ops

from filmgate.models.padding import Tensor


def asymmetric_loss(logits: Tensor, truth: Tensor, positive_focus: float, negative_focus: float) -> Tensor:
    """−y (1 − p)^γ₊ log p − (1 − y) p^γ₋ log(1 − p) for each of [videos, classes], with y from 0 to 1.

    Ben-Baruch et al., "Asymmetric Loss For Multi-Label Classification", 2021, without its margin. With equal γs it is
    the focal loss of Lin et al., 2017.
    """
    if_false = ops.softplus(logits)  # −log(1 − p)
    if_true = if_false - logits  # −log p
    # The powers are taken of logarithms, so that their gradients are finite where p is 0 or 1.
    positive = if_true * ops.exp(-positive_focus * if_false) if positive_focus else if_true
    negative = if_false * ops.exp(-negative_focus * if_true) if negative_focus else if_false
    return negative + truth * (positive - negative)
