# None of this touches the version that is serving.

- name: Add the user that serves
  ansible.builtin.user:
    name: "{{ edge_tuner_user }}"
    system: true
    home: /var/lib/edge-tuner-fleet
    shell: /usr/sbin/nologin

- name: Make the folders
  loop:
    - "{{ edge_tuner_root }}/apps"
    - "{{ edge_tuner_root }}/sent"
    - "{{ edge_tuner_good_unit | dirname }}"
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    mode: "0755"

- name: Look for this build of Edge Tuner
  register: edge_tuner_installed
  ansible.builtin.stat:
    path: "{{ edge_tuner_app }}"

- name: Pack the deployment, and Edge Tuner with its pinned libraries
  delegate_to: localhost
  become: false
  throttle: 1  # Devices of one kind share the downloads.
  changed_when: false
  register: edge_tuner_packed
  ansible.builtin.command:
    argv: "{{ edge_tuner_on_control + ['pack'] }}"
    stdin: "{{ request | to_json }}"
  vars:
    request:
      order: "{{ edge_tuner_order }}"
      downloads: "{{ edge_tuner_downloads }}"
      with_app: "{{ not edge_tuner_installed.stat.exists }}"

- name: Send those, and the models that come from the control machine
  loop: "{{ (edge_tuner_packed.stdout | from_json).files }}"
  loop_control:
    label: "{{ item.label }}"
  ansible.builtin.copy:
    src: "{{ item.path }}"
    dest: "{{ edge_tuner_root }}/sent/{{ item.name }}"
    force: false  # A file is named for its content.
    mode: "0644"

- name: Install Edge Tuner
  when: not edge_tuner_installed.stat.exists
  changed_when: true
  register: edge_tuner_installing
  failed_when: edge_tuner_installing.rc != 0 or edge_tuner_installing.stdout_lines[-1] is not search('"done"')
  ansible.builtin.shell: >-
    umask 022 && cd {{ edge_tuner_root }}/sent &&
    {{ ansible_facts.python.executable | quote }} -I {{ packed.installer }} < {{ packed.app }}
  vars:
    packed: "{{ edge_tuner_packed.stdout | from_json }}"

- name: Unpack the engines from the control machine
  when: edge_tuner_engine_archive | length > 0
  ansible.builtin.unarchive:
    src: "{{ edge_tuner_engine_archive }}"
    dest: "{{ edge_tuner_root }}"
    creates: "{{ edge_tuner_root }}/{{ edge_tuner_order.engines_mark }}"

- name: Install the engines, fetch the models, and write the unit
  no_log: "{{ edge_tuner_environment | length > 0 }}"
  changed_when: true
  ansible.builtin.command:
    argv: "{{ edge_tuner_on_device + ['stage'] }}"
    stdin: "{{ {'order': edge_tuner_order, 'environment': edge_tuner_environment} | to_json }}"
