# Copy this file to inventory.yaml, and name your own devices. A new export never replaces that copy.
all:
  hosts:
    kiosk-1.local:
    kiosk-2.local:
    kiosk-3.local:
  vars:
    ansible_user: nvidia  # It needs sudo. If that takes a password, run the playbook with --ask-become-pass.
    ansible_pipelining: true

    # To serve other machines too, set a key. `ansible-vault encrypt_string` makes one that is safe to commit.
    # edge_tuner_host: 0.0.0.0
    # edge_tuner_api_key: "{{ vault_edge_tuner_api_key }}"
