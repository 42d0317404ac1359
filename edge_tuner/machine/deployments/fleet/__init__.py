"""Does the Ansible playbook's work on a device: readies a version beside the others, and removes old ones."""
