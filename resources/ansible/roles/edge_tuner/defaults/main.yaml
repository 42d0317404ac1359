# Set these in your inventory, or with --extra-vars. A new export replaces this file.
# The size of the batches is set only with --extra-vars, for example: -e edge_tuner_serial=5

# Where the gateway listens. Any address but loopback needs a key.
edge_tuner_host: 127.0.0.1
edge_tuner_port: 8000
edge_tuner_api_key: ""

# Further options of `edge-tuner serve`, such as [--wyoming-port, 10300].
edge_tuner_serve_options: []

# The URL at which a device reaches its own gateway. Set it only for TLS, to a name that the certificate has.
edge_tuner_endpoint: ""

# The folder of the control machine that holds the files which were chosen by their paths, such as a model.
edge_tuner_provided: "{{ playbook_dir }}/provided"

# Where Hugging Face's models come from. With `hub`, each device downloads them.
# With `control`, they are sent from the control machine's Hugging Face cache.
edge_tuner_models_from: hub

# For devices with no internet: the control machine's copy of an archive of engines.
# Make it on a like device that has this export and internet: tar -C /opt/edge-tuner-fleet -cf engines.tar engines
edge_tuner_engine_archive: ""

# Variables for installing on a device, such as HF_TOKEN, HF_ENDPOINT or https_proxy. They are not logged or kept.
# One such as EDGE_TUNER_LLAMACPP names an engine that the device has already.
edge_tuner_environment: {}

# The folder in which the control machine keeps Edge Tuner's libraries, and what it packs for the devices.
edge_tuner_downloads: "{{ playbook_dir }}/downloads"
