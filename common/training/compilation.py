"""Turning a network into the compiled model that one phase of a recipe trains."""

from collections.abc import Sequence

import keras
import numpy as np

from common.backend import initialize_with_numpy
from common.config.recipe import Phase, Recipe
from common.errors import InputError
from common.training.devices import uses_cpu_kernels, uses_tensorflow
from common.training.distillation import add_distillation_outputs, build_distillation_losses
from common.training.folding import insert_foldable_batch_norm
from common.training.losses import build_label_loss
from common.training.optimizers import DECOUPLED_OPTIMIZERS, build_optimizer
from common.training.pruning import add_pruning_masks


def compile_training_model(
    network: keras.Model,
    recipe: Recipe,
    phase: Phase,
    step_count: int,
    *,
    fold_batch_norm: bool = False,
    hint_count: int | None = None,
) -> keras.Model:
    """Build and compile the model that trains `network` in one phase.

    Args:
        network: A functional model that returns logits. Unless `uses_cpu_kernels`, the result
            shares its layers.
        recipe: Supplies the loss, the optimizer, and whether there are pruning masks.
        phase: Supplies the frozen layers and the learning-rate factor.
        step_count: The length of the learning-rate schedule.
        fold_batch_norm: Whether to add foldable batch normalization.
        hint_count: The number of teacher features to predict, or None to train without teachers.

    Returns:
        A model with the weight names of `network`, whose optimizer is built. With teachers, its
        outputs are those of `add_distillation_outputs`.
    """
    model = insert_foldable_batch_norm(network) if fold_batch_norm else network
    if uses_cpu_kernels():
        from common.training.tensorflow_cpu import clone_with_cpu_kernels

        model = clone_with_cpu_kernels(model)
    loss, loss_weights = build_label_loss(recipe, network.output_shape[-1]), None
    if hint_count is not None:
        model = add_distillation_outputs(model, recipe.distil.temperature, hint_count)
        loss, loss_weights = build_distillation_losses(loss, recipe.distil)
    _freeze_layers(model, phase)
    if recipe.weight_decay and recipe.optimizer not in DECOUPLED_OPTIMIZERS:
        for variable in model.trainable_weights:
            if variable.ndim > 1 and variable.regularizer is None:
                variable.regularizer = keras.regularizers.L2(recipe.weight_decay / 2)
    optimizer = build_optimizer(recipe, phase, step_count)
    model.compile(optimizer, loss, loss_weights, jit_compile=not uses_tensorflow())
    with initialize_with_numpy():
        model.optimizer.build(model.trainable_variables)
    if recipe.pruning.sparsity:
        add_pruning_masks(model)
    return model


def _freeze_layers(model: keras.Model, phase: Phase) -> None:
    for prefix in phase.frozen:
        matches = [layer for layer in model.layers if layer.name.startswith(prefix)]
        if not matches:
            raise InputError(
                f"phases.frozen has the prefix '{prefix}', which starts the name of no layer of "
                f"{model.name}."
            )
        for layer in matches:
            for variable in layer.trainable_weights:
                variable.trainable = False
            if phase.frozen_statistics:
                layer.trainable = False


def get_training_state(model: keras.Model) -> list[np.ndarray]:
    """Return what resuming needs besides the weights: optimizer variables, then dropout seeds."""
    return [np.asarray(variable.numpy()) for variable in _get_state_variables(model)]


def set_training_state(model: keras.Model, state: Sequence[np.ndarray]) -> None:
    """Restore the result of `get_training_state` into an identically compiled model."""
    for variable, value in zip(_get_state_variables(model), state, strict=True):
        variable.assign(value)


def _get_state_variables(model: keras.Model) -> list[keras.Variable]:
    weight_ids = set(map(id, model.weights))
    layer_variables = (variable for layer in model.layers for variable in layer.variables)
    seeds = [variable for variable in layer_variables if id(variable) not in weight_ids]
    return [*model.optimizer.variables, *seeds]
