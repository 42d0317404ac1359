# What the role works out for itself. These are not for you to set.

edge_tuner_root: /opt/edge-tuner-fleet
edge_tuner_user: edge-tuner
edge_tuner_key_text: "{{ edge_tuner_api_key | default('', true) | string | trim }}"
edge_tuner_key_file: "{{ edge_tuner_root }}/api-key"

# Every version has the same unit name, so two never run at once. The unit in /run overrules the other, and
# is gone after a restart of the device. A version is good once its unit is in the lasting place, and only then.
edge_tuner_unit: edge-tuner.service
edge_tuner_trial_unit: /run/systemd/system/{{ edge_tuner_unit }}
edge_tuner_good_unit: /usr/local/lib/systemd/system/{{ edge_tuner_unit }}

# The answer of files/on_control.py, which names this version and all that it is made of.
edge_tuner_order: "{{ edge_tuner_survey.stdout | from_json }}"
edge_tuner_folder: "{{ edge_tuner_root }}/versions/{{ edge_tuner_order.version }}"
edge_tuner_app: "{{ edge_tuner_root }}/{{ edge_tuner_order.app }}/current"
edge_tuner_on_control: ["{{ ansible_playbook_python }}", "{{ role_path }}/files/on_control.py"]
edge_tuner_on_device: ["{{ edge_tuner_app }}/bin/python", -I, -m, edge_tuner.machine.deployments.fleet]

# What the device had before this run, from the first lines of its good unit.
edge_tuner_old_unit: "{{ edge_tuner_found.content | default('') | b64decode }}"
edge_tuner_old_version: "{{ edge_tuner_old_unit | regex_findall('(?m)^# Version: (.+)$') | join }}"
edge_tuner_old_endpoint: "{{ edge_tuner_old_unit | regex_findall('(?m)^# Endpoint: (.+)$') | join }}"
edge_tuner_is_new: "{{ edge_tuner_order.version != edge_tuner_old_version }}"

# What it has afterwards.
edge_tuner_missed: "{{ edge_tuner_reasons is defined }}"
edge_tuner_good_version: "{{ edge_tuner_old_version if edge_tuner_missed else edge_tuner_order.version }}"
edge_tuner_good_endpoint: "{{ edge_tuner_old_endpoint if edge_tuner_missed else edge_tuner_order.endpoint }}"
edge_tuner_outcome: >-
  {{ 'Its last good version, ' ~ edge_tuner_old_version ~ ', is serving.' if edge_tuner_old_version
     else 'It has no earlier version, so it serves nothing.' }}
