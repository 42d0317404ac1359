"""Every target, by the name that `export --format` takes."""

from edge_tuner.deploy.targets.ansible.export import ANSIBLE
from edge_tuner.deploy.targets.compose import COMPOSE
from edge_tuner.deploy.targets.kubernetes.folder import KUBERNETES
from edge_tuner.deploy.targets.target import Target

TARGETS: dict[str, Target] = {
    "ansible": ANSIBLE,
    "compose": COMPOSE,
    "kubernetes": KUBERNETES,
}
