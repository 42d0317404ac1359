- name: Work out the version from the export, the models and the variables
  delegate_to: localhost
  become: false
  check_mode: false
  changed_when: false
  register: edge_tuner_survey
  ansible.builtin.command:
    argv: "{{ edge_tuner_on_control + ['survey'] }}"
    stdin: "{{ choices | to_json }}"
  vars:
    choices:
      root: "{{ edge_tuner_root }}"
      user: "{{ edge_tuner_user }}"
      python: "{{ ansible_facts.python_version }}"
      machine: "{{ ansible_facts.machine }}"
      bits: "{{ ansible_facts.userspace_bits }}"
      host: "{{ edge_tuner_host }}"
      port: "{{ edge_tuner_port }}"
      key_file: "{{ edge_tuner_key_file if edge_tuner_key_text else '' }}"
      key_is_one_word: "{{ edge_tuner_key_text is match('[!-~]*$') }}"
      serve_options: "{{ edge_tuner_serve_options }}"
      endpoint: "{{ edge_tuner_endpoint }}"
      provided: "{{ edge_tuner_provided }}"
      models_from: "{{ edge_tuner_models_from }}"
      programs: "{{ edge_tuner_environment | dict2items | selectattr('key', 'match', 'EDGE_TUNER_') | items2dict }}"

- name: Read the unit of the last good version
  register: edge_tuner_found
  failed_when: false  # A new device has none.
  ansible.builtin.slurp:
    src: "{{ edge_tuner_good_unit }}"

- name: Say what a real run would do
  when: ansible_check_mode and edge_tuner_is_new
  changed_when: true
  ansible.builtin.debug:
    msg: Version {{ edge_tuner_order.version }} would be tried in place of {{ edge_tuner_old_version or 'none' }}.
