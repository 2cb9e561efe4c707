"""From a Plan to the folder that is pushed."""
