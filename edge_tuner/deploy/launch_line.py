"""The shell commands that start an exported engine, on any machine."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath

from edge_tuner.deploy.targets.docker_run import HostPaths, serve_arguments
from edge_tuner.installers.docker_engine import usual_engine
from edge_tuner.models.formats import files_of
from edge_tuner.schema.errors import BadInputError
from edge_tuner.schema.plan.model import CTRANSLATE2, ModelProfile
from edge_tuner.schema.plan.plan import PORT, LaunchSpec, Plan
from edge_tuner.schema.units import format_cpus

FIRST_PORT = 8000

# Stand-ins, from Unicode's private range, for what the shell fills in.
_EXPANSIONS = {"\ue000": '"$PWD"', "\ue001": '"${HF_HOME:-$HOME/.cache/huggingface}"'}
_HERE, _HF_HOME = _EXPANSIONS


def fetch_words(model: ModelProfile) -> list[str]:
    """Returns the command that downloads or converts a model, if the engine cannot load it as it is named."""
    if model.is_converted:
        return conversion_words(model, model.location)
    if model.folder:
        return []
    if model.file:
        wanted = files_of(model.file)
    elif model.subfolder:
        wanted = ["--include", f"{model.subfolder}/*"]
    elif model.weights_format == CTRANSLATE2:
        wanted = []
    else:
        return []
    return ["hf", "download", model.hub_id, *wanted, "--local-dir", _local_copy(model)]


def conversion_words(model: ModelProfile, original: str) -> list[str]:
    """Returns the command with which CTranslate2 makes the model from its original's folder or id."""
    places = ["--model", original, "--output_dir", _local_copy(model)]
    copied = ["--copy_files", "tokenizer.json", "preprocessor_config.json"]
    return ["ct2-transformers-converter", *places, *copied, "--quantization", "float16"]


def cache_words(plan: Plan, spec: LaunchSpec) -> list[str]:
    """Returns the command that makes the Hugging Face cache, if a container is to download into it."""
    return ["mkdir", "-p", _HF_HOME] if spec.image and _fetches_by_id(plan.model) else []


def model_location(model: ModelProfile) -> str:
    """Returns where an exported engine finds its model, once `fetch_words` has been run."""
    if not fetch_words(model):
        return model.location
    return "/".join(filter(None, (_local_copy(model), model.file or model.subfolder)))


def launch_words(plan: Plan, index: int, spec: LaunchSpec, config: str, *, read_disk: bool) -> list[str]:
    """Returns the command that starts an engine, from the folder that holds its file `config`."""
    model = plan.model
    port = FIRST_PORT + index
    location = model_location(model)
    if spec.image:
        paths = HostPaths(
            model=f"{_HERE}/{location}" if fetch_words(model) else location,
            config=f"{_HERE}/{config}",
            working_folder=_HERE,
            hf_home=_HF_HOME if _fetches_by_id(model) else "",
            read_disk=read_disk,
        )
        return ["docker", *serve_arguments(plan, spec, paths, usual_engine(plan.device), port=port)]
    arguments = spec.local_arguments(model=location, config=_as_argument(config), port=port)
    environment = spec.local_environment(port=port, work_folder=f"{_HERE}/{work_folder_name(plan, index)}")
    can_pin = spec.cpus and plan.device.host_os != "darwin"  # On Windows, a shell line runs in WSL.
    pin = ["taskset", "-c", format_cpus(spec.cpus)] if can_pin else []
    return [*_env_words(environment, spec.unset), *pin, spec.program, *arguments]


def after_start_words(index: int, spec: LaunchSpec, config: str) -> list[list[str]]:
    """Returns the commands that finish an engine's start, once its port is open."""
    prefix = [*_env_words(address_variables(index, spec)), spec.program]
    return [[*prefix, *arguments] for arguments in spec.local_after_start(config=_as_argument(config))]


def address_variables(index: int, spec: LaunchSpec) -> dict[str, str]:
    """Returns the variables with which the engine's own commands find it."""
    environment = spec.local_environment(port=FIRST_PORT + index, work_folder="")
    return {name: value for name, value in environment.items() if PORT in spec.environment[name]}


def work_folder_name(plan: Plan, index: int) -> str:
    return f"{plan.kind}-{index}"


def _fetches_by_id(model: ModelProfile) -> bool:
    return model_location(model) == model.hub_id


def _env_words(variables: Mapping[str, str], unset: Sequence[str] = ()) -> list[str]:
    words = [word for name in unset for word in ("-u", name)]
    words += [f"{name}={value}" for name, value in variables.items()]
    return ["env", *words] if words else []


def _as_argument(file_name: str) -> str:
    return f"./{file_name}" if file_name.startswith("-") else file_name


def shell_line(words: Sequence[str]) -> str:
    return " ".join(map(_quoted, words))


def printable(text: str) -> str:
    if not text.replace("\u00a0", " ").isprintable():
        raise BadInputError(f"{text!r} has a control character, so it cannot go in a launch line. Rename it.")
    return text


def _quoted(word: str) -> str:
    parts = re.split(f"([{''.join(_EXPANSIONS)}])", word)
    return "".join(_EXPANSIONS.get(part) or shlex.quote(printable(part)) for part in parts if part) or "''"


def _local_copy(model: ModelProfile) -> str:
    if model.is_converted:
        return f"{PureWindowsPath(model.location).name}-ct2"
    return model.hub_id.partition("/")[2]
