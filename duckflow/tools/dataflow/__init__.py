"""Turn a job of ksree/dataflow into the files of a project."""
