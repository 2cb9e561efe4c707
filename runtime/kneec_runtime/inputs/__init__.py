"""From the DICOM files of a study to one uint8 volume for each decode group."""
