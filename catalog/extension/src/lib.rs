//! The registry through which extensions add to Skep.
