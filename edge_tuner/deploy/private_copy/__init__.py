"""What a private copy of Edge Tuner is made from. `connect` and the Ansible export both install one."""
