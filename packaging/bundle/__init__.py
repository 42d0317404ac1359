"""What all installers share: the app, its pinned libraries, their licences and the icon."""
