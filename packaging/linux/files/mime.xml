<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-edge-tuner-project">
    <comment>Edge Tuner project</comment>
    <sub-class-of type="text/plain"/>
    <icon name="edge-tuner"/>
    <glob pattern="*.edgetuner"/>
  </mime-type>
</mime-info>
