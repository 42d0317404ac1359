# The service stops before anything that it depends on changes, so the next run mends an interruption anywhere.

- name: Look for a trial that an interrupted run has left
  register: edge_tuner_left_over
  ansible.builtin.stat:
    path: "{{ edge_tuner_trial_unit }}"

- name: Compare the API key
  when: edge_tuner_key_text != ''
  check_mode: true
  no_log: true
  register: edge_tuner_key
  ansible.builtin.copy: &key
    content: "{{ edge_tuner_key_text }}\n"
    dest: "{{ edge_tuner_key_file }}"
    group: "{{ edge_tuner_user }}"
    mode: "0640"

- name: Stop the service, which frees its ports and its memory
  when: >-
    edge_tuner_left_over.stat.exists
    or (edge_tuner_old_version != '' and (edge_tuner_is_new or edge_tuner_key is changed))
  ansible.builtin.systemd:
    name: "{{ edge_tuner_unit }}"
    state: stopped
    daemon_reload: true

- name: Write the API key
  when: edge_tuner_key is changed
  no_log: true
  ansible.builtin.copy: *key
