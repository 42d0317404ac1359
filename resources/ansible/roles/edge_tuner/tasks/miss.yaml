- name: Read what the service said
  when: edge_tuner_started | default({}) is failed
  changed_when: false
  failed_when: false
  register: edge_tuner_journal
  ansible.builtin.command: journalctl --unit {{ edge_tuner_unit }} --lines 12 --output cat

- name: Note the reasons
  ansible.builtin.set_fact:
    edge_tuner_reasons: "{{ ['This step failed: ' ~ ansible_failed_task.name] + (verdict or said) }}"
  vars:
    verdict: >-
      {{ (edge_tuner_verified.stdout | from_json).devices[0].reasons
         if edge_tuner_verified.rc | default(0) == 4 else [] }}
    said: >-
      {{ edge_tuner_journal.stdout_lines | default([])
         or ansible_failed_result.stderr_lines | default([])
         or (ansible_failed_result.stdout_lines | default([]))[-1:]
         or ansible_failed_result.results | default([]) | select('failed') | map(attribute='msg') | list
         or [ansible_failed_result.msg] }}

- name: Print the reasons
  ansible.builtin.debug:
    var: edge_tuner_reasons

- name: Look for a version on trial
  register: edge_tuner_on_trial
  ansible.builtin.stat:
    path: "{{ edge_tuner_trial_unit }}"

- name: Stop the version on trial
  when: edge_tuner_on_trial.stat.exists
  ansible.builtin.systemd:
    name: "{{ edge_tuner_unit }}"
    state: stopped
    daemon_reload: true
