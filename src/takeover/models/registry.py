"""The one definition of each model, with its dataset, baselines and sweeps.

The command line reads this module at start-up, so it imports each implementation only when that is called.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal

from takeover.common.errors import TakeoverError
from takeover.models.forecast import MODEL_NAME as FORECAST_NAME
from takeover.study.plugins import Registry

if TYPE_CHECKING:
    import pandas as pd

    from takeover.labeling.labels import Labels
    from takeover.models.data.builder import DatasetRequest
    from takeover.models.data.dataset import Dataset, DatasetSchema, Task
    from takeover.models.evaluation.results import CrossValidationResult
    from takeover.models.networks.base import Network
    from takeover.models.presets import Hyperparameters
    from takeover.models.training.context import TrainingContext

type NetworkFactory = Callable[[Hyperparameters, DatasetSchema], Network]

COMMON_LABEL_COLUMNS = ("participant", "trial", "run", "scenario", "status", "excluded", "synthetic", "tor_time_s")
COMMON_SETTING_KEYS = ("preset", "folds", "window_s")
ORACLE_NAME = "generator_ceiling"
SPLIT_DESCRIPTIONS = {
    "participants": "Unseen participants.",
    "within": "Within participants, on unseen blocks of time in the same trials.",
    "labs": "Each lab is left out in turn.",
}


@dataclass(frozen=True, kw_only=True)
class DatasetSpec:
    """How a study becomes a model's dataset.

    Attributes:
        build: Builds the dataset.
        label_columns: The columns of events.csv that `build` reads beyond COMMON_LABEL_COLUMNS. It receives no others,
            so no other column can make a trained model stale.
        setting_keys: The keys under `models` in study.yaml that `build` reads beyond COMMON_SETTING_KEYS.
        splits: The keys of SPLIT_DESCRIPTIONS that the dataset supports.
        scores_unseen_scenarios: Whether training also scores on unseen hazard scripts. The index needs `script`.
        compute_oracle: Returns the best achievable predictions for virtual participants, on the given result's folds.
        report_note: Appended to the caption of the report's table of scores.
    """

    build: Callable[[DatasetRequest], Dataset]
    label_columns: tuple[str, ...]
    setting_keys: tuple[str, ...] = ()
    splits: tuple[str, ...] = ("participants",)
    scores_unseen_scenarios: bool = False
    compute_oracle: Callable[[TrainingContext, CrossValidationResult], CrossValidationResult | None] | None = None
    report_note: str = ""

    def select_labels(self, labels: Labels) -> Labels:
        """Return `labels` with only the columns of events.csv that this dataset reads."""
        return replace(labels, events=labels.events.filter([*COMMON_LABEL_COLUMNS, *self.label_columns]))


@dataclass(frozen=True)
class SweepSpec:
    """A comparison of a model's variants. `run(context, seed_count)` returns a table of scores."""

    run: Callable[[TrainingContext, int], pd.DataFrame]
    description: str


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """A model that `takeover train` can train and store.

    Attributes:
        name: The value of `--model`, and the directory under models/.
        title: The model's name in the report.
        create_network: Returns an untrained network.
        create_estimator: Instead of `create_network`. Returns an unfitted estimator for a task and a seed.
        dataset: The data that the model learns from.
        create_presets: Returns the hyperparameters for each supported value of `models.preset`.
        baselines: The keys of BASELINES that training scores on the same folds.
        sweeps: The kinds of `takeover sweep`.
    """

    name: str
    title: str
    create_network: NetworkFactory | None = None
    create_estimator: Callable[[Task, int], Any] | None = None
    dataset: DatasetSpec
    create_presets: Callable[[], Mapping[str, Hyperparameters]]
    baselines: tuple[str, ...] = ("majority_or_mean",)
    sweeps: Mapping[str, SweepSpec] = field(default_factory=dict)


@dataclass(frozen=True)
class BaselineSpec:
    """A learner that models are compared with, and that is never stored.

    Attributes:
        title: The baseline's name in the report.
        kind: The type of `implementation`: a NetworkFactory on the inputs ("network") or on their hand-crafted features
            ("feature_network"), an EstimatorFactory ("classical"), or a function of the training labels ("dummy").
        preset_model: The model whose presets it uses in `cross_validate`. None if it is not available there.
    """

    title: str
    kind: Literal["network", "feature_network", "classical", "dummy"]
    implementation: Callable[..., Any]
    preset_model: str | None = None


@dataclass(frozen=True)
class LazyCallable:
    """A function or class of this package, given as "module:name", that is imported when it is called."""

    path: str

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return resolve_name(f"takeover.models.{self.path}")(*args, **kwargs)


TAKEOVER_DATASET = DatasetSpec(
    build=LazyCallable("data.takeover_dataset:build_takeover_dataset"),
    label_columns=(
        *("kind", "hazard", "ndrt", "ndrt_s", "on_s", "after_s", "tot_s", "action", "min_act_s", "lane_centring_s"),
        *("planned_tor_onset_s", "min_act_hazard_s", "automation_assisted", "fallback_s"),
        *("valence_before", "valence_on", "valence_after", "arousal_before", "arousal_on", "arousal_after"),
        *("drive", "ndrt_planned", "hazard_type", "collision", "later_collision"),  # Read by the oracle.
    ),
    scores_unseen_scenarios=True,
    compute_oracle=LazyCallable("baselines.oracle:compute_oracle_predictions"),
    report_note=(
        "TOT, the action and ACT (over the next 5 s) are predicted at the TOR, and emotion at the end of each rated "
        "phase. With counterbalanced tasks, a scenario's commonest NDRT in training is its rarest in the test, and so "
        "scores below chance."
    ),
)
LOAD_DATASET = DatasetSpec(
    build=LazyCallable("data.state_dataset:build_load_dataset"),
    label_columns=("ndrt", "ndrt_s", "kss", "since_previous_trial_s", "simulator", "lab"),
    setting_keys=("signals", "resting_baseline", "targets"),
    splits=("participants", "within", "labs"),
)
DROWSINESS_DATASET = replace(LOAD_DATASET, build=LazyCallable("data.state_dataset:build_drowsiness_dataset"))


def _define_baselines(
    kind: Any, module: str, preset_model: str | None, **definitions: tuple[str, str]
) -> dict[str, BaselineSpec]:
    """Return a spec for each `name=(title, attribute)`, where `attribute` is defined in baselines/`module`.py."""
    return {
        name: BaselineSpec(title, kind, LazyCallable(f"baselines.{module}:{attribute}"), preset_model)
        for name, (title, attribute) in definitions.items()
    }


CLASSICAL_BASELINES = _define_baselines(
    "classical",
    "classical",
    "cogformer",
    logistic_regression=("Logistic regression", "create_logistic_regression"),
    svm=("SVM", "create_svm"),
    random_forest=("Random forest", "create_random_forest"),
    extra_trees=("Extra trees", "create_extra_trees"),
    gradient_boosting=("Gradient boosting", "create_gradient_boosting"),
)
SEQUENCE_BASELINES = _define_baselines(
    "network",
    "sequence",
    "cogformer",
    gru=("GRU", "Gru"),
    temporal_cnn=("Temporal CNN", "TemporalCnn"),
    separable_cnn=("Separable CNN", "SeparableCnn"),
    cnn_lstm=("CNN-LSTM", "CnnLstm"),
    transformer=("Transformer", "create_transformer"),
)
GENERALIZATION_BASELINES = _define_baselines(
    "network",
    "domain_generalization",
    "drowsydg",
    adversarial=("Adversarial", "Adversarial"),
    vrex=("V-REx", "VRex"),
    group_dro=("GroupDRO", "GroupDro"),
    mixstyle=("MixStyle", "MixStyle"),
)
DUMMY_BASELINES = _define_baselines(
    "dummy",
    "dummy",
    None,
    majority_or_mean=("Majority or mean", "predict_majority_or_mean"),
    scenario_mean=("Scenario's mean", "predict_scenario_mean"),
    constant_velocity=("Constant velocity", "predict_constant_velocity"),
)
BASELINES = {
    "deeptake": BaselineSpec("DeepTake-style", "feature_network", LazyCallable("baselines.deeptake:DeepTake"), "must"),
    **CLASSICAL_BASELINES,
    **SEQUENCE_BASELINES,
    **GENERALIZATION_BASELINES,
    **DUMMY_BASELINES,
}


def _define_sweep(path: str, description: str, **arguments: Any) -> SweepSpec:
    return SweepSpec(partial(LazyCallable(f"evaluation.sweeps.{path}"), **arguments), description)


def define_state_sweeps(window_lengths_s: tuple[float, ...]) -> dict[str, SweepSpec]:
    """Return the sweeps of a model on LOAD_DATASET or DROWSINESS_DATASET. The first window length is the reference."""
    return {
        "baselines": _define_sweep("states:sweep_baselines", "The model beside classical learners and other networks."),
        "signals": _define_sweep("states:sweep_signals", "Each combination of the signals."),
        "windows": _define_sweep("states:sweep_windows", "Lengths of the window.", lengths_s=window_lengths_s),
        "robustness": _define_sweep(
            "states:sweep_robustness",
            "With noise or gaps in the test windows, trained with masking and dropout or as published. "
            "Each is compared with the masked one.",
        ),
    }


_BACKBONE_SWEEPS = {
    "generalisation": _define_sweep("states:sweep_generalization", "Ways of training one backbone for unseen domains."),
    "architecture": _define_sweep("states:sweep_architecture", "CogFormer's two ablations."),
}

MUST = ModelSpec(
    name="must",
    title="MUST",
    create_network=LazyCallable("networks.must:Must"),
    dataset=TAKEOVER_DATASET,
    create_presets=LazyCallable("presets:create_must_presets"),
    baselines=("gradient_boosting", "extra_trees", "deeptake", *DUMMY_BASELINES),
    sweeps={
        "modalities": _define_sweep(
            "must:sweep_modalities", "Inputs of the pretrained experts, as in the MUST paper's Table 3."
        ),
        "fusion": _define_sweep("must:sweep_fusion", "Kinds of fusion, as in the MUST paper's Table 4."),
        "tot-schemes": _define_sweep(
            "must:sweep_tot_schemes",
            "Ways of classing TOT, as in the MUST paper's Table 9. Each is compared with its own majority.",
        ),
        "personalisation": _define_sweep(
            "must:sweep_personalization",
            "After a new driver's first few takeovers, always scored on the same later ones, and compared with none.",
        ),
    },
)
COGFORMER = ModelSpec(
    name="cogformer",
    title="CogFormer",
    create_network=LazyCallable("networks.cogformer:CogFormer"),
    dataset=LOAD_DATASET,
    create_presets=LazyCallable("presets:create_cogformer_presets"),
    baselines=("logistic_regression", "gradient_boosting", "majority_or_mean"),
    sweeps=define_state_sweeps(window_lengths_s=(5.0, 3.0, 1.0)) | _BACKBONE_SWEEPS,
)
DROWSYDG = ModelSpec(
    name="drowsydg",
    title="DrowsyDG-Phys",
    create_network=LazyCallable("networks.drowsydg:DrowsyDG"),
    dataset=DROWSINESS_DATASET,
    create_presets=LazyCallable("presets:create_drowsydg_presets"),
    baselines=COGFORMER.baselines,
    sweeps={
        **define_state_sweeps(window_lengths_s=(4.0, 2.0, 6.0, 8.0)),
        **_BACKBONE_SWEEPS,
        "losses": _define_sweep("states:sweep_losses", "DrowsyDG-Phys's three losses, in each combination."),
    },
)
MODELS: Registry[ModelSpec] = Registry(
    "model", (MUST, COGFORMER, DROWSYDG), lambda value: isinstance(value, ModelSpec), lambda spec: spec.name
)


def define_estimator_model(
    name: str, title: str, create_estimator: Callable[[Task, int], Any], template: ModelSpec = MUST
) -> ModelSpec:
    """Return a model that fits a scikit-learn style estimator per task to hand-crafted features of the windows.

    Args:
        create_estimator: Returns an object with `fit` and `predict`, given the task and a seed.
        template: The model whose dataset, windows and baselines are used.
    """
    return replace(template, name=name, title=title, create_network=None, create_estimator=create_estimator, sweeps={})


def is_signal_classifier(learner: str) -> bool:
    """Whether the model or baseline is a network that takes only signals, and predicts only classes."""
    if learner in BASELINES:
        return BASELINES[learner].kind == "network"
    spec = get_model_spec(learner)
    return spec.create_network is not None and spec.dataset in (LOAD_DATASET, DROWSINESS_DATASET)


def get_model_spec(name: str) -> ModelSpec:
    """Return the spec of a built-in model or of a model that a plugin of the open study defines."""
    check_choice("model", name, list(MODELS))
    spec = MODELS[name]
    if FORECAST_NAME in MODELS:
        raise TakeoverError(f"The model name {FORECAST_NAME!r} is reserved. Rename the model in its plugin.")
    if name in BASELINES:
        raise TakeoverError(f"The model name {name!r} is a baseline's. Rename the model in its plugin.")
    if (spec.create_network is None) == (spec.create_estimator is None):
        raise TakeoverError(f"The model {name} needs one of create_network and create_estimator. Fix its plugin.")
    for baseline in spec.baselines:
        check_choice(f"baseline of {name}", baseline, list(BASELINES))
    return spec


def get_preset(learner: str, preset: str) -> Hyperparameters:
    """Return a preset of a model, or of the model whose presets the baseline `learner` uses."""
    preset_models = {name: spec.preset_model for name, spec in BASELINES.items() if spec.preset_model}
    check_choice("model", learner, [*MODELS, *preset_models])
    presets = MODELS[preset_models.get(learner, learner)].create_presets()
    check_choice(f"preset of {learner}", preset, list(presets))
    return presets[preset]


def get_learner_title(name: str) -> str:
    """Return the title of a model or baseline, or `name` itself if it is neither."""
    if name == ORACLE_NAME:
        return "Generator's ceiling"
    spec = MODELS.get(name) or BASELINES.get(name)
    return spec.title if spec else name


def check_choice(description: str, name: str, choices: list[str]) -> None:
    """Raise TakeoverError, with the closest match, if `name` is not in `choices`."""
    from takeover.study.settings import format_suggestion  # Imports pydantic.

    if name not in choices:
        raise TakeoverError(f"No {description} is called {name}. {format_suggestion(name, choices)}")
