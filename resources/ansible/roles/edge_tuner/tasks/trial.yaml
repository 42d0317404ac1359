- name: Put the new unit on trial
  ansible.builtin.copy:
    remote_src: true
    src: "{{ edge_tuner_folder }}/{{ edge_tuner_unit }}"
    dest: "{{ edge_tuner_trial_unit }}"
    mode: "0644"

- name: Start it, and wait until its engines serve
  register: edge_tuner_started
  ansible.builtin.systemd:
    name: "{{ edge_tuner_unit }}"
    state: restarted
    daemon_reload: true

- name: Refuse a unit of the same name that overrules it
  when: edge_tuner_started.status.FragmentPath != edge_tuner_trial_unit
  ansible.builtin.fail:
    msg: Remove {{ edge_tuner_started.status.FragmentPath }}, and put your own settings in a drop-in.

- name: Replay the deployment's workload on it
  changed_when: false
  failed_when: edge_tuner_verified.rc not in [0, 4]  # The next task reports a miss, without all its figures.
  register: edge_tuner_verified
  environment:
    EDGE_TUNER_HOME: "{{ edge_tuner_folder }}/verifying"
  ansible.builtin.command:
    argv: "{{ command + options }}"
  vars:
    command: ["{{ edge_tuner_app }}/bin/edge-tuner", verify, "{{ edge_tuner_folder }}/deployment", --json]
    options: "{{ edge_tuner_order.verify_options }}"

- name: Verify that the device meets the targets
  when: edge_tuner_verified.rc == 4
  ansible.builtin.fail:
    msg: It fell short.

- name: Keep it as the good version
  ansible.builtin.copy:
    remote_src: true
    src: "{{ edge_tuner_trial_unit }}"
    dest: "{{ edge_tuner_good_unit }}"
    mode: "0644"
