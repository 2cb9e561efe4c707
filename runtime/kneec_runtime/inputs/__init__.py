"""Reads the DICOM files of a study, and preprocesses them into the arrays that the models take."""
