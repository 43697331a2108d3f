"""What every frontend that holds a dialogue shares."""
