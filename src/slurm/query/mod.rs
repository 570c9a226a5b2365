//! Questions to the controller.
