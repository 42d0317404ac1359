# Rolls out the deployment in this folder, a few devices at a time:
#
#   ansible-playbook -i inventory.yaml playbook.yaml
#
# Each device tries the new version, and keeps it only if `edge-tuner verify` passes there. A device that misses
# goes back to its last good version, and no later batch is begun.
# The variables that you can set are in roles/edge_tuner/defaults/main.yaml.

- name: Roll out a deployment of Edge Tuner
  hosts: all  # Use --limit if your inventory has other machines too.
  serial: "{{ edge_tuner_serial | default([1, 3]) }}"  # one device first, and then three at a time
  become: true
  gather_subset: ["!all", "!min", platform, python]

  tasks:
    - name: Compare the device with this export
      ansible.builtin.import_role: {name: edge_tuner, tasks_from: survey.yaml}

    - name: Roll out
      when: not ansible_check_mode
      block:
        - name: Try the new version
          block:
            - name: Install it beside the version that is serving
              ansible.builtin.import_role: {name: edge_tuner, tasks_from: stage.yaml}
              when: edge_tuner_is_new

            - name: Make way for it
              ansible.builtin.import_role: {name: edge_tuner, tasks_from: make_way.yaml}

            - name: Start it on trial, and keep it if it passes
              ansible.builtin.import_role: {name: edge_tuner, tasks_from: trial.yaml}
              when: edge_tuner_is_new
          rescue:
            - name: Say why it missed, and stop it
              ansible.builtin.import_role: {name: edge_tuner, tasks_from: miss.yaml}

        - name: Serve the last good version
          ansible.builtin.import_role: {name: edge_tuner, tasks_from: serve.yaml}

    - name: Fail a device that missed
      ansible.builtin.fail:
        msg: "{{ edge_tuner_reasons + [edge_tuner_outcome] }}"
      when: edge_tuner_missed

    # `max_fail_percentage` would overlook a device that cannot be reached, and could cut a roll-back short.
    - name: Begin no further batch after a failure
      ansible.builtin.meta: end_play
      when: ansible_play_hosts | length < ansible_play_hosts_all | length
