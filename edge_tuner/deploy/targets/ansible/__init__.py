"""The Ansible export. The playbook and its role are the same for every set-up, and lie in `resources`."""
