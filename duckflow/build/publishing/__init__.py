"""Stage, test and commit relations; then deliver the exports."""
