# After a pass, the new version is the good one, and goes on running. After a miss, this is the way back.

- name: End the trial
  ansible.builtin.file:
    path: "{{ edge_tuner_trial_unit }}"
    state: absent

- name: Have the good version run, now and at every boot
  ansible.builtin.systemd:
    name: "{{ edge_tuner_unit if edge_tuner_good_version else omit }}"
    state: "{{ 'started' if edge_tuner_good_version else omit }}"
    enabled: "{{ true if edge_tuner_good_version else omit }}"
    daemon_reload: true

- name: Confirm that it serves
  when: edge_tuner_good_version != ''
  register: edge_tuner_health
  until: edge_tuner_health.status == 200
  retries: 60
  delay: 5
  ansible.builtin.uri:
    url: "{{ edge_tuner_good_endpoint }}/health"
    use_proxy: false

- name: Remove all but the good version and the latest other one
  register: edge_tuner_pruned
  changed_when: edge_tuner_pruned.stdout is match('Removed')
  ansible.builtin.command:
    argv: "{{ edge_tuner_on_device + ['prune'] }}"
    stdin: "{{ {'root': edge_tuner_root, 'good_version': edge_tuner_good_version} | to_json }}"
    removes: "{{ edge_tuner_app }}"
