<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>app.edge_tuner.edge_tuner</id>
  <name>Edge Tuner</name>
  <summary>Plan, measure and export model-serving set-ups</summary>
  <metadata_license>CC0-1.0</metadata_license>
  <description>
    <p>
      Edge Tuner says whether a language or speech model fits a Jetson or a laptop, and with what settings.
      It replays your traffic on vLLM, vLLM-Omni or llama.cpp, and exports the set-up that it measured.
    </p>
    <p>The window and the command line do the same job, so a device needs no screen.</p>
  </description>
  <launchable type="desktop-id">edge-tuner.desktop</launchable>
  <provides>
    <binary>edge-tuner</binary>
    <mediatype>application/x-edge-tuner-project</mediatype>
  </provides>
  <content_rating type="oars-1.1"/>
</component>
